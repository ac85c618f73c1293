SECRET_KEY = "not a secret"
INSTALLED_APPS = ["post_office"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "db",
        "NAME": "app",
        "USER": "postgres",
    }
}
EMAIL_HOST, EMAIL_PORT, EMAIL_USE_SSL = "smtp.example.test", 465, True
POST_OFFICE = {"MAX_RETRIES": 3}
