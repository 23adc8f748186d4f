from ninja import NinjaAPI

chat_api = NinjaAPI(urls_namespace="chat")
