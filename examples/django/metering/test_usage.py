from django.db import connection
from django.test import TransactionTestCase
from django.utils import timezone

from .models import Call, Usage


def usage():
    return list(Usage.objects.order_by("customer").values_list("customer", "total", "peak"))


class UsageTest(TransactionTestCase):
    """Django truncates the stream's table after each test, which resets the stream."""

    def setUp(self):
        self.now = timezone.now()
        self.call = Call.objects.create(at=self.now, customer="acme", units=5)

    def test_a_correction(self):
        Call.objects.create(at=self.now, customer="acme", units=3)
        self.call.units = 1
        self.call.save()
        self.assertEqual(usage(), [("acme", 4, 3)])

    def test_a_long_name(self):
        Call.objects.create(at=self.now, customer="z" * 100, units=1)
        self.assertEqual(usage(), [("acme", 5, 5), ("z" * 100, 1, 1)])

    def test_the_published_rows(self):
        with connection.cursor() as cursor:
            cursor.execute("SELECT wm_flush('metering_call', force => true)")
            cursor.execute("SELECT customer, total FROM usage_daily")
            self.assertEqual(cursor.fetchall(), [("acme", 5)])
