from html.parser import HTMLParser
from urllib.parse import urljoin, urlparse


class Scraper(HTMLParser):
    def __init__(self):
        super().__init__()
        self.rows, self.links, self.in_cell = [], [], False

    def handle_starttag(self, tag, attrs):
        self.in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])
        elif tag == "a":
            self.links.append(dict(attrs)["href"])

    def handle_endtag(self, tag):
        self.in_cell = False

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1].append(data)


url = search(query="pricing")[0]["url"]
scraper = Scraper()
scraper.feed(fetch_page(url=url))
print([urlparse(urljoin(url, link)) for link in scraper.links])
dict(scraper.rows[1:])
