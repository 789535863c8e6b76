import os
from urllib.parse import urlsplit

INSTALLED_APPS = ["site_of_tests"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
if url := os.environ.get("DATABASE_URL"):
    DATABASES["default"] = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "postgres",
        "USER": "test",
        "HOST": "127.0.0.1",
        "PORT": urlsplit(url).port,
        "CONN_MAX_AGE": None,
    }
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TASKS = {"default": {"BACKEND": "drainq.django.backend.Backend", "OPTIONS": {"backoff": "1ms"}}}
TASKS["hasty"] = {**TASKS["default"], "OPTIONS": {"attempts": 2, "backoff": 0, "job_timeout": 0.3}}
