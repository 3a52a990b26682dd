"""Topic clustering with a mixture of multinomials (histograms), fitted by EM."""
