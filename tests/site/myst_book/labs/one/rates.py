def rate(n, t):
    return n / t


def other():
    pass
