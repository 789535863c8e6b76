"""Tasks that no module `tasks` imports."""

from asgiref.sync import sync_to_async
from django.tasks import task

from site_of_tests.jobs import query


@task
def double(n):
    return 2 * n


@task
async def triple(n):
    return await sync_to_async(query)("SELECT %s", 3 * n)
