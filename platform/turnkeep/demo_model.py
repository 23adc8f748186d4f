"""Where the model that `TURNKEEP_MODEL` names is served."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def demo_endpoint(environment: Mapping[str, str]) -> str:
    """The base URL from the SDK's usual variable. Empty for the vendor's own."""
    vendor = environment.get("TURNKEEP_MODEL", "").partition("/")[0]
    if vendor in ("openai", "anthropic"):
        return environment.get(f"{vendor.upper()}_BASE_URL", "")
    if vendor != "ollama":
        return ""
    host = environment.get("OLLAMA_HOST", "").replace("0.0.0.0", "127.0.0.1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if urlsplit(f"//{host}").port else f"http://{host}:11434"
    return host.rstrip("/").removesuffix("/v1") + "/v1"


def allowing_demo_model(environment: Mapping[str, str]) -> str:
    """`TURNKEEP_OUTBOUND_ALLOW` with that server added: the operator named it, not a tenant."""
    allowed = environment.get("TURNKEEP_OUTBOUND_ALLOW", "")
    url = urlsplit(demo_endpoint(environment))
    if not url.hostname:
        return allowed
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    port = url.port or (443 if url.scheme == "https" else 80)
    return f"{allowed},{host}:{port}".lstrip(",")
