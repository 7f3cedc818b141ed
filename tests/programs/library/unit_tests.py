import doctest
import io
import unittest
from unittest import mock


def is_freezing(city):
    """
    >>> is_freezing("Oslo")
    True
    """
    return get_weather(city=city)["celsius"] < 0


class Tests(unittest.TestCase):
    def test_mocked(self):
        with mock.patch("__main__.get_weather", return_value={"celsius": -1}):
            self.assertTrue(is_freezing("Lima"))

    @mock.patch("builtins.input", return_value="Oslo")
    @mock.patch("builtins.open", mock.mock_open(read_data="Oslo"))
    @mock.patch("builtins.print")
    def test_mocked_builtins(self, printed, _):
        print(open("city.txt").read() == input())
        printed.assert_called_once_with(True)

    def test_unknown(self):
        self.assertRaises(ToolError, is_freezing, "Nowhere")


outcome = unittest.main(exit=False, testRunner=unittest.TextTestRunner(io.StringIO())).result
print(outcome.testsRun, outcome.wasSuccessful(), doctest.testmod())
