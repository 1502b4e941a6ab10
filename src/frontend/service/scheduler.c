/* The count of places, which a shortage cuts and time restores. */
#include "frontend/service/scheduler.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* A worker, PID 1, the job, a child of the job's, and the two that deliver its output. */
enum { PROCESSES_PER_RUN = 6 };
/* The kernel frees a namespace some time after its last process, so a shortage can outlast every job. The
 * pauses double, and add up to 1.3 s. */
enum { MAX_PAUSES = 7 };

#define FIRST_PAUSE (10 * MILLISECOND)
#define TIME_TO_REGAIN_A_PLACE (10 * SECOND)

void scheduler_init(struct scheduler *scheduler, size_t jobs, struct service *services, size_t count)
{
    /* A job whose own fork fails cannot be tried again, so a limit that is known is not run into. */
    struct rlimit limit;
    if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &limit) == 0)
        jobs = MIN(jobs, MAX(1, limit.rlim_cur / PROCESSES_PER_RUN));
    *scheduler = (struct scheduler){.services = services, .service_count = count, .most = jobs};
}

static size_t places_regained(const struct scheduler *scheduler)
{
    return (size_t)((clock_now() - scheduler->cut_at) / TIME_TO_REGAIN_A_PLACE);
}

static size_t places_now(const struct scheduler *scheduler)
{
    return scheduler->places ? MIN(scheduler->most, scheduler->places + places_regained(scheduler))
                             : scheduler->most;
}

bool scheduler_has_place(const struct scheduler *scheduler)
{
    return scheduler->running < places_now(scheduler) && !scheduler->resumes_at;
}

int scheduler_timeout(struct scheduler *scheduler)
{
    if (!scheduler->resumes_at)
        return places_now(scheduler) < scheduler->most ? (int)(TIME_TO_REGAIN_A_PLACE / MILLISECOND) : -1;
    nanoseconds left = scheduler->resumes_at - clock_now();
    if (left > 0)
        return (int)(left / MILLISECOND) + 1;
    scheduler->resumes_at = 0;
    return 0;
}

/* To fewer than there was room for, so that the jobs' own forks and their delivery have some. */
static void cut_places(struct scheduler *scheduler)
{
    scheduler->places = MAX(1, MIN(places_now(scheduler), scheduler->running * 2 / 3));
    scheduler->cut_at = clock_now();
    scheduler_close_standbys(scheduler);
}

void scheduler_start(struct scheduler *scheduler, struct task *task)
{
    /* The last try runs alone, so that its failure is not for the sake of another job. */
    task->order.may_retry = !task->takes_place || scheduler->running || scheduler->pauses < MAX_PAUSES;
    if (!task->order.may_retry)
        cut_places(scheduler);
    task->order.has_busy_neighbours = scheduler->running > 0;
    service_start(task->service, &task->worker, &task->order);
    task->is_running = true;
    scheduler->running += task->takes_place;
}

json_t *scheduler_finish(struct scheduler *scheduler, struct task *task)
{
    json_t *result = service_finish(task->service, &task->worker);
    task->is_running = false;
    scheduler->running -= task->takes_place;
    if (!task->worker.met_shortage)
        scheduler->pauses = 0;
    if (!task->order.may_retry)
        scheduler->places = 0;
    if (!task->worker.met_shortage || !task->order.may_retry)
        return result;
    json_decref(result);
    task->takes_place = true;
    cut_places(scheduler);
    if (!scheduler->running && scheduler->pauses < MAX_PAUSES)
        scheduler->resumes_at = clock_now() + (FIRST_PAUSE << scheduler->pauses++);
    return NULL;
}

void scheduler_fill_standbys(struct scheduler *scheduler)
{
    if (scheduler->pauses ||
        (scheduler->places && (!places_regained(scheduler) || places_now(scheduler) < scheduler->most)))
        return;
    for (size_t i = 0; i < scheduler->service_count; i++)
        service_fill_standbys(&scheduler->services[i], scheduler->most - scheduler->running);
}

void scheduler_close_standbys(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->service_count; i++)
        pool_close(&scheduler->services[i].pool);
}
