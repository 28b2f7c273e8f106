"""From a finite-element function to its network. `driver.py` names the stages."""
