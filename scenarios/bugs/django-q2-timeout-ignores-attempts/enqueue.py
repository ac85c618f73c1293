import sys

import django


def main():
    django.setup()
    from django_q.tasks import async_task  # its models need the apps to be loaded

    async_task("jobs.charge", int(sys.argv[1]))


main()
