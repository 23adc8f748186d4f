from tenants.sql import Statement
from workers.usage import counting_sql

_COUNT = Statement(
    counting_sql("SELECT %(agent)s::text, %(turns)s, %(failed)s, %(input)s, %(output)s, 0")
)


def count_usage(agent, *, tokens=None, turns=0, failed=0):
    """Add to today's usage without running a turn."""
    spent = (tokens.input_tokens, tokens.output_tokens) if tokens else (0, 0)
    _COUNT.run(agent=agent, turns=turns, failed=failed, input=spent[0], output=spent[1])
