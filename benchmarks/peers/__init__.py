"""The tools and loops that gradparity is measured against, each written as its own users would."""
