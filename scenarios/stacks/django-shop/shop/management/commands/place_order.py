from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import transaction
from django.utils.module_loading import import_string
from shop.models import Order


class Command(BaseCommand):
    help = "Do what the checkout view does: save an order, then queue its fulfilment."

    def add_arguments(self, parser):
        parser.add_argument("number", type=int)

    @transaction.atomic
    def handle(self, number, **options):
        order = Order.objects.create(pk=number, email="buyer@example.test", amount=2500)
        import_string(f"{settings.FULFILMENT}.fulfil").delay_on_commit(order.pk)
