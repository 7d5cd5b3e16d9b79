"""The experiment's report.html.

`details` gathers what it shows, with help from `suspects` (doubtful transcripts) and `trade_off`
(misses against false alarms). `plots` draws the figures, and `page` lays everything out.
"""
