"""The built-in components, data sets and presets. They register as any other plugin does."""

from pathlib import Path

import qgt
from qgt_plugins.presets import PRESETS

_BUILT_IN = {
    "loader": {
        "amplitude": "loaders.amplitude:AmplitudeLoader",
        "angle": "loaders.angle:AngleLoader",
        "hybrid": "loaders.hybrid:HybridLoader",
        "identity": "loaders.identity:IdentityLoader",
        "unary": "loaders.unary:UnaryLoader",
    },
    "projection": {
        "ansatz": "projections.ansatz:AnsatzProjection",
        "block": "projections.block:BlockProjection",
        "circuit": "projections.circuit:CircuitProjection",
        "linear": "projections.linear:LinearProjection",
        "orthogonal": "projections.orthogonal:OrthogonalProjection",
    },
    "scorer": {
        "dot": "scorers.dot:DotScorer",
        "fidelity": "scorers.fidelity:FidelityScorer",
        "gaussian": "scorers.gaussian:GaussianScorer",
        "hadamard": "scorers.hadamard:HadamardScorer",
        "orthogonal": "scorers.orthogonal:OrthogonalScorer",
        "qae": "scorers.qae:QAEScorer",
    },
    "selector": {
        "dense": "selectors.dense:DenseSelector",
        "gate": "selectors.gate:GateSelector",
        "grover": "selectors.grover:GroverSelector",
        "topk": "selectors.topk:TopKSelector",
    },
    "combiner": {
        "lcu": "combiners.lcu:LCUCombiner",
        "mixture": "combiners.mixture:MixtureCombiner",
        "softmax": "combiners.softmax:SoftmaxCombiner",
    },
    "ffn": {
        "ansatz": "ffns.ansatz:AnsatzFFN",
        "circuit": "ffns.circuit:CircuitFFN",
        "mlp": "ffns.mlp:MLP",
        "qsvt": "ffns.qsvt:QSVTFFN",
    },
    "mixer": {
        "attention": "mixers.attention:AttentionMixer",
        "fourier": "mixers.fourier:FourierMixer",
        "qft": "mixers.qft:QFTMixer",
        "quixer": "mixers.quixer:QuixerMixer",
    },
    "cost": {
        "as-built": "costs.as_built:AsBuilt",
        "oracles": "costs.oracles:Oracles",
        "routed": "costs.routed:Routed",
        "ibm": "costs.providers:Ibm",
        "braket": "costs.providers:Braket",
        "ionq": "costs.providers:IonQ",
        "surface-code": "costs.surface_code:SurfaceCode",
    },
    "task": {
        "classify": "tasks.classify:Classify",
        "forecast": "tasks.forecast:Forecast",
        "language": "tasks.language:Language",
        "regress": "tasks.regress:Regress",
    },
    "measure": {
        "evaluate": "measures.evaluate:Evaluate",
        "expressibility": "measures.expressibility:Expressibility",
        "floor": "measures.floor:Floor",
        "loading": "measures.loading:Loading",
        "pretrained": "measures.pretrained:Pretrained",
        "search": "measures.search:SearchCost",
        "step": "measures.step:Step",
        "train": "measures.train:Train",
    },
    "reader": {
        "arrays": "readers.arrays:ArrayReader",
        "cifar": "readers.images:CifarReader",
        "delimited": "readers.delimited:DelimitedReader",
        "excel": "readers.excel:ExcelReader",
        "images": "readers.images:ImageReader",
        "json": "readers.json_files:JSONReader",
        "parquet": "readers.parquet:ParquetReader",
        "text": "readers.text:TextReader",
    },
    "dataset": {
        "bands": "datasets.bands:Bands",
        "cifar10-patches": "datasets.cifar:CifarPatches",
        "entanglement": "datasets.entanglement:Entanglement",
        "markov": "datasets.markov:Markov",
        "mini-ptb": "datasets.ptb:MiniPTB",
        "recall": "datasets.recall:Recall",
        "sst": "datasets.sst:SST",
    },
}


@qgt.hookimpl
def qgt_register(registry: qgt.Registry) -> None:
    """Register everything by its import path, so that nothing loads before it is used."""
    for slot, targets in _BUILT_IN.items():
        for name, target in targets.items():
            registry.add(slot, name, f"{__name__}.{target}")
    for name, preset in PRESETS.items():
        registry.add("preset", name, preset)
    for path in Path(__file__).with_name("studies").glob("*.toml"):
        registry.add("study", path.stem, path)
