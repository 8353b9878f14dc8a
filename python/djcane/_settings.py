"""The settings of each command. Written by python/write_settings.py: do not edit."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from djcane._keywords import PathLike, Table


class Resources(TypedDict, total=False):
    memory: str | int | None
    """The most resident memory, such as 2GiB (half of what the process may use)."""
    threads: int | None
    """The most threads (all cores); they never change a result."""
    scratch: PathLike | None
    """A folder for disposable files (inside the run's folder)."""
    checkpoint_seconds: float | None
    """About how much work a crash may lose (45)."""


class DemoSettings(Resources, total=False):
    pass


class Inputs(TypedDict, total=False):
    edges: Table
    """Edges: a file, folder or glob; may be a list."""
    features: Table
    """Node features: long, wide, a list column or a matrix."""
    text: Table
    """Node text: an id and one or more text columns."""
    labels: Table
    """Node labels."""
    split: Table
    """Each node's part: train, val or test."""
    years: Table
    """Each node's year, unless the labels or text have a year column."""
    ids: Table
    """The ids of a matrix's rows, one a line."""
    directed: bool | None
    """Keep the direction of edges."""
    weighted: bool | None
    """Take weights from an unnamed third column or a matrix's values."""
    multi_label: bool | None
    """Let a node have several labels, also as 'a,b' in one cell."""
    keep_cited: bool | None
    """Keep citations of papers that have no record of their own."""
    keep_label: str | Sequence[str] | None
    """A label that is a class though it looks like none, such as None or -1; may be a list."""
    missing_label: str | Sequence[str] | None
    """A label that marks an unlabelled node, such as unknown; may be a list."""
    encoding: str | None
    """The encoding of text files, such as windows-1252 (UTF-8 unless given)."""
    header: bool | None
    """Force a header row, or none with 'header'=False."""
    edge_format: Literal["edgelist", "adjlist"] | None
    """The format of the edge files, where their names don't tell."""
    source_column: str | int | None
    """The column of an edge's source, by name or number from 1."""
    target_column: str | int | None
    """The column of an edge's target."""
    weight_column: str | int | None
    """The column of an edge's weight."""
    id_column: str | int | None
    """The column of node ids."""
    label_column: str | int | None
    """The column of labels; for OpenAlex: topic, subfield, field or domain."""
    year_column: str | int | None
    """The column of years."""
    text_column: str | int | Sequence[str | int] | None
    """A column of text; may be a list."""


class Split(TypedDict, total=False):
    train_ratio: float | None
    """Train on this share of the labelled nodes, drawn by the seed, and test on the rest."""
    test_from_year: int | None
    """Train on the nodes from before this year, and test on the rest."""


class Method(TypedDict, total=False):
    walk: Literal["deepwalk", "node2vec", "guided", "gat2vec", "gat2vec-bip", "gat2vec-wl"] | None
    """The kind of walk (deepwalk)."""
    num_walks: int | None
    """Walks from each node (5; more on dense graphs, fewer on huge ones)."""
    walk_length: int | None
    """Nodes in a walk (40)."""
    window_size: int | None
    """How far a context may lie from its centre (10; 5 for gat2vec)."""
    dimensions: int | None
    """Columns of the structure vectors (128)."""
    epochs: int | None
    """Passes of Skip-gram over the walks (1)."""
    negatives: int | None
    """Negatives for each pair (5)."""
    p: float | None
    """node2vec's return parameter (1); selects node2vec."""
    q: float | None
    """node2vec's in-out parameter (1); selects node2vec."""
    partitions: int | None
    """Train Skip-gram on disk, in partitions that this many workers can share."""
    content: Literal["autoencoder", "pca", "none"] | None
    """How content becomes vectors (pca)."""
    content_dimensions: int | None
    """Columns of the content vectors (256; fewer past 500,000 nodes)."""
    encoder: PathLike | None
    """A pretrained sentence encoder for the text: a folder, or a Hugging Face name such as
    sentence-transformers/all-MiniLM-L6-v2."""
    encoder_mode: Literal["full", "fast", "raw"] | None
    """How the encoder is used (full)."""
    classifier: Literal["auto", "svm", "mlp", "logistic"] | None
    """The classifier (auto)."""
    seed: int | None
    """Names every random choice (0)."""


class RunSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""


class ImportSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""


class WalkSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""


class EmbedSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""


class PlanSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""
    until: Literal["import", "walk", "embed", "run"] | None
    """The command to plan for (run)."""
    nodes: int | None
    """Plan for this many nodes; 'edges', 'features' and 'labels' are then counts too."""
    values_per_node: int | None
    """A node's features that are not zero (all, up to 128)."""
    classes: int | None
    """The number of classes (10)."""


class EvaluateSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""
    ratios: float | Sequence[float] | None
    """The shares of the labels that train (0.1,0.5,0.8)."""
    repeats: int | None
    """Splits for each ratio (10, or as many as there are orders)."""
    parts: (
        Literal["structure", "content", "both"]
        | Sequence[Literal["structure", "content", "both"]]
        | None
    )
    """What the classifier is shown (all that the run has)."""
    orders: Table
    """Fixed shuffles: an id, then its rank in each (the folder's orders.*)."""


class PredictSettings(Resources, Inputs, total=False):
    top: int | None
    """List each node's K likeliest classes, a row each."""


class UpdateSettings(Resources, Inputs, total=False):
    pass


class ExplainSettings(Resources, total=False):
    pass


class PackSettings(Resources, total=False):
    pass


class ExportSettings(Resources, total=False):
    top: int | None
    """List each node's K likeliest classes, a row each."""


class LinksSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""
    hold_out: float | None
    """The share of the edges to hold out (0.15)."""
    non_edges: Literal["matched", "uniform"] | None
    """How the pairs without an edge are drawn (matched)."""


class Queries(TypedDict, total=False):
    nodes_from: PathLike | None
    """A file of more ids, one a line."""
    all: bool | None
    """Every node."""
    query: str | None
    """A text, such as a title or a few words."""


class SimilarSettings(Resources, Queries, total=False):
    by: Literal["structure", "content", "both"] | None
    """Which vectors to compare (both)."""
    unlinked: bool | None
    """Leave out nodes that an edge joins already."""
    exact: bool | None
    """Compare every pair, even where an approximate index would be much faster."""


class RecommendSettings(Resources, Queries, total=False):
    references: str | int | Sequence[str | int] | None
    """The ids of the nodes that it cites already."""
    references_from: PathLike | None
    """A file of more of them, one a line."""
    year: int | None
    """Its year (the run's last)."""


class TopicsSettings(Resources, total=False):
    pass


class GenerateSettings(Resources, total=False):
    classes: int | None
    """The number of topics (10)."""
    features: int | None
    """The size of the vocabulary, or of the dense features; 0 for no features (1000)."""
    labelled: float | None
    """The share of papers whose topic is given (0.2)."""
    seed: int | None
    """The same seed gives the same files (0)."""
    titles: bool | None
    """Also write each paper's words as a title, in text.csv."""
    layout: Literal["csv", "ogb"] | None
    """The files to write (csv)."""


class CommitSettings(Inputs, Split, Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""
    until: Literal["import", "walk", "embed", "run"] | None
    """The command to carry out (run)."""


class TaskSettings(TypedDict, total=False):
    threads: int | None
    """The most threads (all cores)."""


class EstimatorSettings(Method, Resources, total=False):
    pipeline: PathLike | None
    """default, paper, fast, gat2vec, gat2vec-bip, gat2vec-wl, or a TOML file."""
    scheduler: str | None
    """A Dask scheduler whose workers share the tasks (in the Python package's command)."""
    unset: str | Sequence[str] | None
    """Drop the pipeline's value of a setting, such as directed; may be a list."""
    features: Table
    """Node features: long, wide, a list column or a matrix."""
    text: Table
    """Node text: an id and one or more text columns."""
    years: Table
    """Each node's year, unless the labels or text have a year column."""
    ids: Table
    """The ids of a matrix's rows, one a line."""
    directed: bool | None
    """Keep the direction of edges."""
    weighted: bool | None
    """Take weights from an unnamed third column or a matrix's values."""
    multi_label: bool | None
    """Let a node have several labels, also as 'a,b' in one cell."""
    keep_cited: bool | None
    """Keep citations of papers that have no record of their own."""
    keep_label: str | Sequence[str] | None
    """A label that is a class though it looks like none, such as None or -1; may be a list."""
    missing_label: str | Sequence[str] | None
    """A label that marks an unlabelled node, such as unknown; may be a list."""
    encoding: str | None
    """The encoding of text files, such as windows-1252 (UTF-8 unless given)."""
    header: bool | None
    """Force a header row, or none with 'header'=False."""
    edge_format: Literal["edgelist", "adjlist"] | None
    """The format of the edge files, where their names don't tell."""
    source_column: str | int | None
    """The column of an edge's source, by name or number from 1."""
    target_column: str | int | None
    """The column of an edge's target."""
    weight_column: str | int | None
    """The column of an edge's weight."""
    id_column: str | int | None
    """The column of node ids."""
    label_column: str | int | None
    """The column of labels; for OpenAlex: topic, subfield, field or domain."""
    year_column: str | int | None
    """The column of years."""
    text_column: str | int | Sequence[str | int] | None
    """A column of text; may be a list."""
