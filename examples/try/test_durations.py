import unittest

from durations import seconds


class Durations(unittest.TestCase):
    def test_one_unit(self) -> None:
        self.assertEqual(seconds("90s"), 90)

    def test_several_units(self) -> None:
        self.assertEqual(seconds("1h30m"), 5400)

    def test_nonsense(self) -> None:
        self.assertRaises(ValueError, seconds, "soon")
