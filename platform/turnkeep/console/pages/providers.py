"""Model providers, and the tenant's env."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse

from tenants.env import set_variable, unset_variable
from tenants.models import EnvVariable, Provider
from tenants.providers import get_provider, save_provider
from turnkeep.agents.errors import InvalidInput, TurnkeepError
from turnkeep.console.access import Rank, access_of
from turnkeep.console.base import ConsoleAdmin, Removal, column
from turnkeep.console.display import badge, excerpt, url_of
from turnkeep.console.forms import ConsoleForm, Slug, Text, secret_input
from turnkeep.console.routes import POST, Route
from turnkeep.providers import check_connection
from workers.agents import delete_provider


class ProviderForm(ConsoleForm):
    identity = (Provider, "slug")

    slug = Slug("Agents name its models as ID/MODEL, such as openai/gpt-4.1.")
    kind = forms.ChoiceField(
        choices=Provider.Kind.choices,
        help_text="Ollama, vLLM, llama.cpp and OpenRouter are OpenAI-compatible.",
    )
    base_url = forms.CharField(
        label="Base URL", max_length=2000, required=False, help_text="Empty: the vendor's own."
    )
    api_key = forms.CharField(
        label="API key",
        max_length=4000,
        required=False,
        widget=secret_input(),
        help_text="Stored encrypted and never shown again.",
    )

    def current(self) -> dict[str, Any]:
        return {name: getattr(self.instance, name) for name in ("slug", "kind", "base_url")}

    def adapt(self) -> None:
        self.test_url = url_of(Provider, "test")
        if self.instance:
            self.fields["api_key"].help_text = "Leave it empty to keep the stored key."

    def save(self) -> Provider:
        endpoint = _endpoint(self.cleaned_data, self.instance)
        return save_provider(slug=self.cleaned_data["slug"], **endpoint)


def _endpoint(given: Any, stored: Provider | None) -> dict[str, str]:
    """A stored key goes only to the address it was given for; otherwise editors could read it."""
    endpoint = {name: given.get(name, "").strip() for name in ("kind", "base_url", "api_key")}
    if endpoint["api_key"] or not (stored and stored.api_key):
        return endpoint
    if (endpoint["kind"], endpoint["base_url"]) != (stored.kind, stored.base_url):
        raise InvalidInput("api_key: enter it again when you change the kind or the address.")
    return endpoint | {"api_key": stored.api_key}


@admin.register(Provider)
class ProviderAdmin(ConsoleAdmin):
    add_form = edit_form = ProviderForm
    removal = Removal("Its stored key is deleted too.")
    about = "The accounts that this tenant's agents use to call models."
    ordering = ("slug",)
    list_display = (column("slug", "id"), "kind", "address")
    read_only_facts = ("kind", "address")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("api_key")

    def address(self, provider: Provider) -> str:
        return provider.base_url or "The vendor's own"

    def remove(self, row: Provider) -> None:
        delete_provider(row)

    @Route("test/", Rank.EDITOR, POST, one_tenant=True, scoped=False)
    def test(self, request: HttpRequest) -> HttpResponse:
        """Lists the models at the form's address, or with only `stored` at that provider's."""
        try:
            with access_of(request).scope():
                slug = request.POST.get("stored")
                stored = get_provider(slug) if slug else None
            given = request.POST if "kind" in request.POST or not stored else vars(stored)
            return JsonResponse({"models": check_connection(**_endpoint(given, stored))})
        except TurnkeepError as error:
            return JsonResponse({"error": str(error)})


class EnvForm(ConsoleForm):
    identity = (EnvVariable, "name")

    name = forms.CharField(max_length=128, help_text="Such as SHOP_TOKEN.")
    value = Text(rows=3, code=True, required=False)
    secret = forms.BooleanField(
        required=False, initial=True, help_text="Never shown again, and masked in turns."
    )

    def current(self) -> dict[str, Any]:
        return super().current() | ({"value": ""} if self.instance.secret else {})

    def adapt(self) -> None:
        if self.instance and self.instance.secret:
            self.fields["value"].required = True
            self.fields["value"].help_text = "The stored value is secret. This one replaces it."

    def save(self) -> EnvVariable:
        return set_variable(**self.cleaned_data)


@admin.register(EnvVariable)
class EnvAdmin(ConsoleAdmin):
    title = "Env"
    add_form = edit_form = EnvForm
    removal = Removal("Tools and code that read it will fail until it is set again.")
    about = "Configuration that turns can read and cannot change."
    ordering = ("name",)
    list_display = read_only_facts = ("name", "shown_value")
    search_fields = ("name",)

    @admin.display(description="value")
    def shown_value(self, variable: EnvVariable) -> str:
        return badge("secret") if variable.secret else excerpt(variable.value, 120)

    def remove(self, row: EnvVariable) -> None:
        unset_variable(row.name)
