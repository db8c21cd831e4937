from django.db import migrations

ALTER = """SELECT wm_alter_rollup('usage_daily',
    query => 'SELECT customer, {} FROM metering_call GROUP BY customer')"""


class Migration(migrations.Migration):
    dependencies = [("metering", "0001_initial")]
    operations = [
        migrations.RunSQL(
            ALTER.format("sum(units) AS total, max(units) AS peak"),
            ALTER.format("sum(units) AS total"),
        ),
    ]
