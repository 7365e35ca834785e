"""Tables with several measures of each sample, which the columns' titles tell apart."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from eelm_bio._runtime.messages import listing, option
from eelm_bio.io.text.options import squashed

from .scan import Header, doubt_columns
from .wide import Wide

# Zero is a value like any other for a count or a logarithm.
_HAS_ZEROS = re.compile("(?i)count|log2")
_MEAN = re.compile(r"(?i)(^|[\W_])(mean|median|average|avg|stdev)([\W_]|$)")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")  # janitor makes "max_lfq" of "MaxLFQ".


class Measure(NamedTuple):
    """The columns of one measure, with the sample that each is of."""

    samples: dict[int, str]
    affixes: tuple[str, str] = ("", "")


def find_measures(
    header: Header, templates: Sequence[str], ignored: Sequence[str] = ()
) -> dict[str, Measure]:
    """By name, in the order of the templates, such as "LFQ intensity {}".

    A column belongs to the longest template that fits. Those that are `ignored` only take away.
    """
    found: dict[str, dict[int, str]] = {template: {} for template in (*templates, *ignored)}
    patterns = {template: _pattern(template) for template in sorted(found, key=len, reverse=True)}
    for at, title in enumerate(header.titles):
        for template, pattern in patterns.items():
            if fits := pattern.fullmatch(title):
                found[template][at] = fits[1].strip() if "{}" in template else ""
                break
    parts = {template: template.partition("{}") for template in templates if found[template]}
    return {
        (after if before == "datafile:" else before + after).strip(" .:_-"): Measure(
            found[template], (before, after)
        )
        for template, (before, _, after) in parts.items()
    }


def _pattern(template: str) -> re.Pattern[str]:
    """R turns each space and sign into a dot, and other programs drop some or part words."""

    def part(piece: str) -> str:
        if piece.isalnum():
            return _HUMP.sub("[ _.]?", piece)
        return "(.+?)" if piece == "{}" else rf"[\W_]{{{int(piece != ')')},{len(piece)}}}"

    pieces = re.findall(r"\{\}|[^\W_]+|(?:(?!\{\})[\W_])+", template)
    return re.compile("".join(map(part, pieces)), re.IGNORECASE)


def pick(header: Header, offered: Sequence[str], argument: str = "measure") -> str:
    """The one that the user named, or else the first."""
    wanted = getattr(header.options, argument)
    fitting = [name for name in offered if wanted is None or squashed(name) == squashed(wanted)]
    if not fitting:
        raise ValueError(
            f"{option(argument, wanted)} is not in {header.source.path.name}, which has "
            f"{listing(offered, 20)}."
        )
    return fitting[0]


def _without_means(header: Header, samples: dict[int, str]) -> dict[int, str]:
    """Users add columns such as "LFQ intensity mean", which are titled as samples are."""
    means = [] if header.options.columns else [at for at in samples if _MEAN.search(samples[at])]
    if len(means) == len(samples) or not (means and (means := header.chosen(means))):
        return samples
    kept = doubt_columns(header, header.chosen(samples), means, "named like a statistic")
    return {at: samples[at] for at in kept}


def scale_in_mass_spectrometry(measure: str) -> str:
    """Intensities, areas and ratios are unlogged, unless the measure's name says otherwise."""
    name = measure.lower()
    return "counts" if "count" in name else "linear" if "log" in name else "log"


def by_measure(
    header: Header,
    measures: Mapping[str, Measure],
    names: int | Sequence[int] | None,
    scale_of: Callable[[str], str] | None = scale_in_mass_spectrometry,
    **more: Any,
) -> Wide | None:
    """The table of one measure. Zero is a gap unless `more` says otherwise, or it can be one."""
    if not measures:
        return None
    first = next((name for name in measures if header.has_values(measures[name].samples)), None)
    name = pick(header, sorted(measures, key=lambda name: name != first))
    if header.options.columns:
        chosen = set(header.chosen([]))
        name = next((name for name in measures if chosen <= set(measures[name].samples)), "")
    samples, affixes = measures.get(name, Measure({}))
    samples = _without_means(header, samples)
    others = [other for other in measures if other != name]
    scale = scale_of(name) if name and scale_of else ""
    more = {"zero_is_gap": not _HAS_ZEROS.search(name), "scale": scale, **more}
    return Wide(
        header, samples, names, measure=name, other_measures=others, affixes=affixes, **more
    )
