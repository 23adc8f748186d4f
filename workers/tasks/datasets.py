from workers.celery import sweep
from workers.datasets import sweep_versions


@sweep
def revalidate_datasets() -> None:
    sweep_versions()
