"""Who will pay, spend or leave, whom an offer sways, and who follows whom, from a game's logs.

The public Python interface is `gamepay_cli.api`. Every other module is private.
"""

__version__ = "3.0.0"
