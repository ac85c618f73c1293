from django.db import models


class Order(models.Model):
    class Receipt(models.TextChoices):
        UNSENT = "unsent"
        SENDING = "sending"
        SENT = "sent"
        NEEDS_REVIEW = "needs_review"

    email = models.EmailField()
    amount = models.PositiveIntegerField()
    payment_intent = models.CharField(max_length=255, blank=True)
    receipt = models.CharField(max_length=20, choices=Receipt, default=Receipt.UNSENT)
    updated = models.DateTimeField(auto_now=True)
