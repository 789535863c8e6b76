import django

from site_of_tests.jobs import query

query("SELECT 1")  # It leaves a connection open, as an import may.

if django.VERSION >= (6,):
    from site_of_tests.background import *  # noqa: F403
