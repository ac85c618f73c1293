from django.utils.timezone import now, timedelta
from django_scopes import scopes_disabled
from pretix.base.models import Organizer
from pretix.base.settings import GlobalSettingsObject

GlobalSettingsObject().settings.update_check_perform = False
with scopes_disabled():
    shop = Organizer.objects.create(name="Shop", slug="shop")
    date = now() + timedelta(days=90)
    event = shop.events.create(name="Show", slug="show", date_from=date, live=True)
    event.quotas.create(name="All").items.add(event.items.create(name="Ticket", default_price=0))
    team = shop.teams.create(name="API", all_events=True, all_event_permissions=True)
    team.tokens.create(name="API", token="token")
    hook = shop.webhooks.create(target_url="https://hooks.example.test/orders", all_events=True)
    hook.listeners.create(action_type="pretix.event.order.placed")
