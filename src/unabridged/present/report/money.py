"""Sums of money."""


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if 0 < usd < 0.0005:
        return "<$0.001"
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{2 if abs(usd) >= 1 else 3}f}"
