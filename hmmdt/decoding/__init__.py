"""From feature vectors to words: speaker adaptation, the search, confidences and output."""
