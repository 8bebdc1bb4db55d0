from .api.block import Block as Block
from .api.estimator import BlockClassifier as BlockClassifier
from .api.evaluation import Evaluation as Evaluation
from .api.evaluation import evaluate as evaluate
from .api.experiments import Outcome as Outcome
from .api.experiments import run as run
from .api.experiments import submit as submit
from .api.inference import Prediction as Prediction
from .api.inference import embed as embed
from .api.inference import predict as predict
from .api.model_files import export as export
from .api.model_files import inspect as inspect
from .api.model_files import load as load
from .api.model_files import save as save
from .api.reports import status as status
from .api.reports import write_report as write_report
from .api.stimuli import stimuli as stimuli
from .api.training import train as train
from .api.updating import Doubt as Doubt
from .api.updating import review as review
from .api.updating import update as update
from .errors import UserError as UserError
from .execution.resources import Resources as Resources
from .execution.slurm.options import Slurm as Slurm
from .models.model import Model as Model
from .stimulus.style import Style as Style

__version__: str
