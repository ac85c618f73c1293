"""It looks safe: a transaction, a row lock and an "already paid" check. None can undo a call."""

import stripe
from celery import shared_task
from django.conf import settings
from django.core.mail import send_mail
from django.db import transaction

from shop.models import Order

stripe.api_key = settings.STRIPE_SECRET_KEY


@shared_task(autoretry_for=[Exception], retry_backoff=True)
@transaction.atomic
def fulfil(number):
    order = Order.objects.select_for_update().get(pk=number)
    if order.payment_intent:
        return
    intent = stripe.PaymentIntent.create(
        amount=order.amount,
        currency="usd",
        payment_method="pm_card_visa",
        confirm=True,
        metadata={"order": order.pk},
    )
    send_mail(f"Receipt for order {order.pk}", "Thank you.", None, [order.email])
    order.payment_intent = intent.id
    order.receipt = Order.Receipt.SENT
    order.save()
