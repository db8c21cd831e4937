from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        CreateExtension("watermark"),
        migrations.CreateModel("Call", [
            ("id", models.BigAutoField(
                auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ("at", models.DateTimeField(db_index=True)),
            ("customer", models.CharField(max_length=10)),
            ("units", models.IntegerField()),
        ]),
        migrations.CreateModel("Usage", [], {"managed": False, "db_table": "usage_daily_live"}),
        migrations.RunSQL(
            """
            SELECT wm_create_stream('metering_call', 'at', on_change => 'follow');
            SELECT wm_create_rollup('usage_daily',
                'SELECT customer, sum(units) AS total FROM metering_call GROUP BY customer',
                size => '1 day');
            """,
            "SELECT wm_drop_rollup('usage_daily', drop_table => true),"
            " wm_drop_stream('metering_call')",
        ),
    ]
