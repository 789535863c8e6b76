import drainq

app = drainq.App()


def define(n):
    @app.task(queue=f"a_large_project.with_deep_packages.and_long_names.tasks.task_number_{n}")
    def task(value: int) -> int:
        return value + n

    return task


tasks = [define(n) for n in range(2000)]
