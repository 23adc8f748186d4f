"""The operator's console: a Django admin that writes through the same functions as the API."""
