"""Who will make a first purchase, and who follows whom between servers.

The public Python interface is `gamepay_cli.api`. Every other module is private.
"""

__version__ = "1.0.0"
