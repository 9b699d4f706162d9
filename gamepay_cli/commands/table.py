"""The one table of commands, in the order that help lists them.

Each line makes a command, its keys in gamepay.toml, and its function in `gamepay_cli.api`.
"""

from gamepay_cli.commands.campaign_lists import CampaignPlan, CampaignPolicy, CampaignSelect
from gamepay_cli.commands.campaign_tests import CampaignImport, CampaignReadout
from gamepay_cli.commands.chain import BuildGraph, Features, Propagate, Train
from gamepay_cli.commands.command import declare
from gamepay_cli.commands.evaluate import Evaluate
from gamepay_cli.commands.ingest import Ingest
from gamepay_cli.commands.mobility import Mobility
from gamepay_cli.commands.money import Forecast, Ltv
from gamepay_cli.commands.observe import Observe, Report
from gamepay_cli.commands.run import Run
from gamepay_cli.commands.scores import Explain, Scores
from gamepay_cli.commands.simulate import Simulate
from gamepay_cli.commands.status import Status
from gamepay_cli.commands.upkeep import Forget, Prune, Repair

GROUPS = {
    "campaign": """Offer lists, test groups and their readout.

    Example: gamepay campaign select spring --top 1000 --holdout 0.2

    Chooses whom to send an offer, keeps a fair test of it, and says later whether it worked.
    """
}
"""The help of each word that several commands begin with."""

USUAL_FLAGS = {
    "run": "target window horizon as_of retrain_days table map format timezone",
    "ingest": "table map format where timezone amount_scale reload query dry_run",
    "features": "target newcomers as_of window relation fixed event_names",
    "train": "target newcomers as_of horizon seen model ignore_attribute",
    "observe": "target as_of window horizon relation fixed",
    "mobility": "task window horizon as_of failover merge graphml",
    "campaign plan": "target offer budget top holdout lift exclude where",
    "campaign select": "target top holdout offer budget exclude where output dry_run",
    "campaign readout": "all offer by outcome horizon as_of reads clicks",
    "simulate": "players days seed format daily channels offers until",
}
"""What `--help` shows of a command whose flags would not fit a screen. `--help-all` shows all."""

run = declare("run", Run)
scores = declare("scores", Scores)
explain = declare("explain", Explain)
forecast = declare("forecast", Forecast)
ltv = declare("ltv", Ltv)
status = declare("status", Status)
report = declare("report", Report)
ingest = declare("ingest", Ingest)
build_graph = declare("build-graph", BuildGraph)
features = declare("features", Features)
train = declare("train", Train)
propagate = declare("propagate", Propagate)
evaluate = declare("evaluate", Evaluate)
observe = declare("observe", Observe)
mobility = declare("mobility", Mobility)
campaign_plan = declare("campaign plan", CampaignPlan)
campaign_select = declare("campaign select", CampaignSelect)
campaign_policy = declare("campaign policy", CampaignPolicy)
campaign_import = declare("campaign import", CampaignImport)
campaign_readout = declare("campaign readout", CampaignReadout)
forget = declare("forget", Forget)
prune = declare("prune", Prune)
repair = declare("repair", Repair)
simulate = declare("simulate", Simulate)
