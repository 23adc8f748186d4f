"""Whether a turn grows dearer as its conversation grows."""

from statistics import median

import psycopg

from benchmarks.turns.rival import MODES, Rival
from benchmarks.turns.shop import Shop, milliseconds, start_workers, verdict, wait_for_queue

AGES = (10, 400, 1_000)
VISITORS = 5
AROUND = 10

_STORED = """
    SELECT query_to_xml(format(
        'SELECT coalesce(sum(pg_column_size(t.*)), 0) AS bytes FROM %I AS t WHERE tenant_id = {}',
        table_name
    ), false, true, '')::text
    FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'tenant_id'
"""


def run(stack) -> None:
    start_workers(stack, "jobs")
    admin = psycopg.connect(stack.superuser_url, autocommit=True)
    shops = {age: aged_shop(age, admin) for age in AGES}
    rivals = {mode: aged_rival(Rival(stack.env["DATABASE_URL"], mode), 400) for mode in MODES}
    admin.execute("VACUUM ANALYZE")

    before = {age: stored_bytes(admin, shop) for age, shop in shops.items()}
    times: dict[object, list[float]] = {name: [] for name in (*shops, *rivals)}
    for number in range(AROUND):
        for mode, (rival, visitor) in rivals.items():
            times[mode].append(milliseconds(lambda: rival.take_turn(visitor, number)))  # noqa: B023
        for _ in range(VISITORS):
            for age, shop in shops.items():
                times[age].append(milliseconds(shop.take_turn))
    time = {name: median(taken) for name, taken in times.items()}
    size = {a: (stored_bytes(admin, s) - before[a]) / (AROUND * VISITORS) for a, s in shops.items()}

    for age, shop in shops.items():
        shop.check()
        print(f"Turnkeep at turn {age}: {time[age]:.2f} ms, {size[age]:,.0f} bytes of rows")
    for mode in MODES:
        print(f"{mode} at turn 400: {time[mode]:.2f} ms")
    verdict("time at turn 1,000 against turn 10", time[1_000] / time[10], 1.2)
    verdict("bytes at turn 1,000 against turn 10", size[1_000] / size[10], 1.2)
    verdict("time at turn 400 against LangGraph's best", time[400] / min(map(time.get, MODES)), 0.2)


def aged_shop(age: int, admin: psycopg.Connection) -> Shop:
    shop = Shop(visitors=VISITORS)
    for _ in range((age - AROUND // 2) * VISITORS):
        shop.submit()
    wait_for_queue(admin)
    return shop


def aged_rival(rival: Rival, age: int) -> tuple[Rival, str]:
    visitor = rival.regular()
    for number in range(age - AROUND // 2):
        rival.take_turn(visitor, number)
    return rival, visitor


def stored_bytes(admin: psycopg.Connection, shop: Shop) -> int:
    answers = admin.execute(_STORED.format(shop.id)).fetchall()
    return sum(int(xml.split("<bytes>")[1].split("<")[0]) for (xml,) in answers)
