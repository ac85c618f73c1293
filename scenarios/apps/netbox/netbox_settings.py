ALLOWED_HOSTS = ["*"]
DATABASES = {"default": {"HOST": "localhost", "NAME": "netbox", "USER": "netbox"}}
REDIS = {"tasks": {"HOST": "localhost"}, "caching": {"HOST": "localhost", "DATABASE": 1}}
SECRET_KEY = "not a secret " * 5
ISOLATED_DEPLOYMENT = True
