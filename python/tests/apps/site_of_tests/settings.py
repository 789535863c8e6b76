INSTALLED_APPS = ["site_of_tests"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
TASKS = {"default": {"BACKEND": "drainq.django.backend.Backend", "OPTIONS": {"backoff": "1ms"}}}
