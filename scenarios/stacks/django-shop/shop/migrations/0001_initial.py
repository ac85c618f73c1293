# ruff: noqa: RUF012
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Order",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("email", models.EmailField(max_length=254)),
                ("amount", models.PositiveIntegerField()),
                ("payment_intent", models.CharField(blank=True, max_length=255)),
                (
                    "receipt",
                    models.CharField(
                        choices=[
                            ("unsent", "Unsent"),
                            ("sending", "Sending"),
                            ("sent", "Sent"),
                            ("needs_review", "Needs Review"),
                        ],
                        default="unsent",
                        max_length=20,
                    ),
                ),
                ("updated", models.DateTimeField(auto_now=True)),
            ],
        ),
    ]
