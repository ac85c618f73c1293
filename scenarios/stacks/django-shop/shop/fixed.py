"""The charge has a key, the mail is claimed before it is sent, and the database is the queue."""

from datetime import timedelta

import stripe
from celery import shared_task
from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from shop.celery import app
from shop.models import Order

stripe.api_key = settings.STRIPE_SECRET_KEY

Receipt = Order.Receipt
OVERDUE = timedelta(minutes=5)

app.conf.beat_schedule = {"reconcile": {"task": "shop.fixed.reconcile", "schedule": OVERDUE}}


@shared_task(autoretry_for=[Exception], retry_backoff=True)
def fulfil(number):
    order = Order.objects.get(pk=number)
    if not order.payment_intent:
        charge(order)
    send_receipt(order)


def charge(order):
    intent = stripe.PaymentIntent.create(
        amount=order.amount,
        currency="usd",
        payment_method="pm_card_visa",
        confirm=True,
        metadata={"order": order.pk},
        # The SDK's own key is random, so it covers the SDK's retries and not the job's.
        idempotency_key=f"order-{order.pk}",
    )
    order.payment_intent = intent.id
    order.save(update_fields=["payment_intent", "updated"])


def send_receipt(order):
    """SMTP has no key and no lookup, so only the attempt that claims the mail may send it."""
    row = Order.objects.filter(pk=order.pk)
    if row.filter(receipt=Receipt.UNSENT).update(receipt=Receipt.SENDING, updated=timezone.now()):
        send_mail(f"Receipt for order {order.pk}", "Thank you.", None, [order.email])
        row.update(receipt=Receipt.SENT)


@shared_task
def reconcile():
    """Queue again what the broker lost or never got, and hand over mails whose fate is unknown."""
    overdue = Order.objects.filter(updated__lt=timezone.now() - OVERDUE)
    overdue.filter(receipt=Receipt.SENDING).update(receipt=Receipt.NEEDS_REVIEW)
    for number in overdue.filter(receipt=Receipt.UNSENT).values_list("pk", flat=True):
        fulfil.delay(number)
