from django.contrib import admin

from turnkeep.console.pages import load_pages

load_pages()
urlpatterns, app_name, _ = admin.site.urls
