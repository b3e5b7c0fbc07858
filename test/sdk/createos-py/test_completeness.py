import recorded


def test_the_page_lists_each_method_once():
    assert sorted(name for name, _ in recorded.listed) == sorted(recorded.methods)


def test_every_method_that_reaches_the_server_was_called():
    assert recorded.methods - recorded.called - set(recorded.listed_as("local")) == set()
