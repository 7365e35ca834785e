"""An HTML page as a reader gets it with scripts off."""

from html.parser import HTMLParser


class Page(HTMLParser):
    """`text` and `rows` are without the figures, whose words are in `figure_texts`."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.ids, self.rows, self._text = [], [], set(), [], ""
        self.figure_texts, self._inside = [], None
        self.feed(path.read_text(encoding="utf-8").split("</head>", 1)[1])
        self.text = " ".join(self._text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name.endswith(("src", "href"))]
        self.ids |= {value for name, value in attrs if name == "id"}
        if tag in ("svg", "script"):
            self._inside = tag
        if tag == "tr":
            self.rows.append([])
        self._start = len(self._text) if tag in ("td", "th") else getattr(self, "_start", 0)

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None
        if tag in ("td", "th"):
            self.rows[-1].append(" ".join(self._text[self._start :].split()))

    def handle_data(self, data):
        if self._inside is None:
            self._text += data
        elif self._inside == "svg" and data.strip():
            self.figure_texts.append(data)

    @property
    def is_self_contained(self):
        """Whether every address is a picture within the file, or a place on the page."""
        links = {each for each in self.addresses if not each.startswith("data:image/png")}
        return links <= {f"#{each}" for each in self.ids}

    @property
    def has_foreign_markup(self):
        """Our own scripts are the data, perhaps the classes, three libraries and explore.js."""
        ours = 5 + ("classes" in self.ids)
        return self.tags.count("script") != ours or bool(
            {"u", "link", "img", "iframe"} & set(self.tags)
        )
