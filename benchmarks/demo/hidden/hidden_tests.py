import sys
import unittest
from xml.etree.ElementTree import Element, ElementTree, SubElement

from stats import median, mode


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even_count(self):
        self.assertEqual(median([8, 2, 4, 6]), 5)

    def test_leaves_the_list_alone(self):
        numbers = [2, 3, 1]
        median(numbers)
        self.assertEqual(numbers, [2, 3, 1])


class ModeTest(unittest.TestCase):
    def test_most_common(self):
        self.assertEqual(mode([4, 7, 7, 1]), 7)

    def test_tie_gives_the_smallest(self):
        self.assertEqual(mode([9, 9, 8, 8, 5]), 8)


if __name__ == "__main__":
    # Most runners write a JUnit report themselves. unittest does not, and the demo installs nothing.
    group, report = globals()[sys.argv[1]], Element("testsuite")
    for name in unittest.TestLoader().getTestCaseNames(group):
        case = SubElement(report, "testcase", classname=group.__name__, name=name)
        result = group(name).run()
        for _, trace in result.failures + result.errors + result.skipped:
            SubElement(case, "failure").text = trace
            print(trace)
    ElementTree(report).write("report.xml")
    sys.exit(report.find("*/failure") is not None)
