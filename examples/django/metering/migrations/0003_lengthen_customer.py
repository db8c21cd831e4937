from django.db import migrations, models


class Migration(migrations.Migration):
    """As makemigrations writes it. The rollup follows, and so the column cannot shrink again."""

    dependencies = [("metering", "0002_add_peak")]
    operations = [migrations.AlterField("Call", "customer", models.CharField(max_length=100))]
