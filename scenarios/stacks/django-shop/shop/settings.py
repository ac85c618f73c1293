import os

import dj_database_url

INSTALLED_APPS = ["shop"]
DATABASES = {"default": dj_database_url.config()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"

STRIPE_SECRET_KEY = os.environ["STRIPE_SECRET_KEY"]

EMAIL_HOST = os.environ["EMAIL_HOST"]
EMAIL_PORT = int(os.environ["EMAIL_PORT"])
EMAIL_TIMEOUT = 30
DEFAULT_FROM_EMAIL = "shop@example.test"

# The module that fulfils orders: shop.naive or shop.fixed.
FULFILMENT = os.environ["FULFILMENT"]

CELERY_BROKER_URL = os.environ["REDIS_URL"]
CELERY_IMPORTS = [FULFILMENT]
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_CONCURRENCY = 1
