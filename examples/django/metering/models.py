from django.db import models


class Call(models.Model):
    """The stream."""

    at = models.DateTimeField(db_index=True)
    customer = models.CharField(max_length=100)
    units = models.IntegerField()


class Usage(models.Model):
    """The rollup's live view. Django needs a primary key, though this one is not unique."""

    window_start = models.DateTimeField(primary_key=True)
    customer = models.CharField(max_length=100)
    total = models.BigIntegerField()
    peak = models.IntegerField(null=True)

    class Meta:
        managed = False
        db_table = "usage_daily_live"
