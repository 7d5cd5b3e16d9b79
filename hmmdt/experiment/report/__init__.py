"""report.html: `details` gathers what it shows, `plots` draws it, and `page` lays it out."""
