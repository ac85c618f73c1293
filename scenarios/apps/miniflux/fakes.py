SITE = "https://blog.example.test/"


def blog(request):
    """Each feed, /NAME.json, has one post."""
    name, _, kind = request.path.strip("/").partition(".")
    if kind != "json":
        return 404, {}
    post = {
        "id": name,
        "url": f"{SITE}posts/{name}",
        "title": "A post",
        "content_text": "Hello",
        "date_published": "2027-01-01T00:00:00Z",
    }
    version = "https://jsonfeed.org/version/1.1"
    return {"version": version, "title": "Blog", "home_page_url": SITE, "items": [post]}
