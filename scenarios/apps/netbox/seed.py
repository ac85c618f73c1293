from core.models import ObjectType
from dcim.models import Site
from extras.models import EventRule, Webhook
from users.models import Token, User

Token.objects.create(user=User.objects.create(username="api", is_superuser=True), key="a" * 40)
hook = Webhook.objects.create(name="sites", payload_url="https://hooks.example.test/sites")
rule = EventRule.objects.create(name="sites", event_types=["object_created"], action_object=hook)
rule.object_types.add(ObjectType.objects.get_for_model(Site))
