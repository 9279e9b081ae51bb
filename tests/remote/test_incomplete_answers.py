"""Answers that lack some records, or repeat some, without saying so outright."""

import pytest
from support.remote import Reply

from clearwell import Api, File, Pipeline, RunFailed


def ids(source):
    return Pipeline(source=source).run().table()["id"].to_list()


def changing(web, before, after):
    """Serve pages of two, from a list that changes once the first page has been given."""

    def answer(request):
        at = int(request.query["offset"])
        numbers = after if at else before
        return {"total_count": len(numbers), "data": [{"id": id} for id in numbers[at : at + 2]]}

    return Api(web.serve("/list", answer), paging="offset")


def test_a_record_that_goes_during_a_reading_hides_no_other(web):
    with pytest.raises(RunFailed, match="counted 5 records and then 4") as failed:
        ids(changing(web, [1, 2, 3, 4, 5], [2, 3, 4, 5]))
    assert failed.value.run.manifest.failure.retryable


@pytest.mark.parametrize(
    ("after", "read"), [([5, 4, 3, 2, 1], [4, 3, 2, 1]), ([4, 3, 2, 1, 0], [4, 3, 2, 1, 0])]
)
def test_one_that_comes_doubles_no_other(web, after, read):
    assert ids(changing(web, [4, 3, 2, 1], after)) == read


@pytest.mark.parametrize("ending", ["json", "csv"])
def test_socratas_first_thousand_rows_are_not_taken_for_all(web, ending):
    def answer(request):
        numbers = range(1200)[int(request.query.get("$offset", 0)) :][:1000]
        text = "id\n" + "".join(f"{id}\n" for id in numbers)
        body = text if request.path.endswith("csv") else [{"id": id} for id in numbers]
        return Reply(body, headers={"X-SODA2-Fields": '["id"]'})

    web.serve("*", answer)
    with pytest.raises(RunFailed, match="only 1,000 of its records") as failed:
        ids(File(f"{web.url}/resource/abcd-1234.{ending}"))
    paged = Api(f"{web.url}/resource/abcd-1234.json", **failed.value.advice[0].options)
    assert ids(paged) == list(range(1200))


def test_an_expanded_odata_collection_that_is_cut_is_refused(web):
    order = {"id": 1, "Items": [{"sku": "a"}]}
    cut = order | {"Items@odata.nextLink": "Orders(1)/Items?$skip=1"}
    answers = [{"@odata.context": "$metadata#Orders", "value": [each]} for each in (order, cut)]
    orders = Api(web.serve("/Orders", *answers), records="value")
    assert ids(orders) == [1]
    with pytest.raises(RunFailed, match="expanded collection 'Items'"):
        ids(orders)
