from turnkeep import Agent

keeper = Agent("fact-keeper")


@keeper.on_message
def handle(turn, message):
    if message == "forget":
        for key in turn.recall("city"):
            turn.forget(key)
    elif not message.endswith("?"):
        turn.remember(message)
    return turn.recall_one("city", "unknown")
