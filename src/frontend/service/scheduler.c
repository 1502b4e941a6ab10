/* The scheduler's count of slots: a shortage on the host reduces it, and it then grows back with time. */
#include "frontend/service/scheduler.h"

#include <sys/resource.h>
#include <unistd.h>

/* The worker, PID 1, the job, one child of the job, the output writer and the checker. */
enum { PROCESSES_PER_RUN = 6 };
/* The kernel frees a namespace some time after its last process exits, so a shortage can last after every job
 * has ended. The scheduler then pauses. Each pause is twice the last, and together they take 1.3 s. */
enum { MAX_PAUSES = 7 };

#define FIRST_PAUSE (10 * MILLISECOND)
#define TIME_TO_REGAIN_A_SLOT (10 * SECOND)

void scheduler_init(struct scheduler *scheduler, size_t jobs, struct service *services, size_t count)
{
    /* A job whose own fork fails cannot be retried, so stay well below the caller's process limit. */
    struct rlimit limit;
    if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &limit) == 0)
        jobs = MIN(jobs, MAX(1, limit.rlim_cur / PROCESSES_PER_RUN));
    *scheduler = (struct scheduler){.services = services, .service_count = count, .max_slots = jobs};
}

static size_t slots_regained(const struct scheduler *scheduler)
{
    return (size_t)((clock_now() - scheduler->reduced_at) / TIME_TO_REGAIN_A_SLOT);
}

static size_t current_slots(const struct scheduler *scheduler)
{
    return scheduler->reduced_slots
               ? MIN(scheduler->max_slots, scheduler->reduced_slots + slots_regained(scheduler))
               : scheduler->max_slots;
}

bool scheduler_has_free_slot(const struct scheduler *scheduler)
{
    return scheduler->running < current_slots(scheduler) && !scheduler->paused_until;
}

static int time_to_next_slot(struct scheduler *scheduler)
{
    if (!scheduler->paused_until)
        return current_slots(scheduler) < scheduler->max_slots ? (int)(TIME_TO_REGAIN_A_SLOT / MILLISECOND)
                                                               : -1;
    nanoseconds left = scheduler->paused_until - clock_now();
    if (left > 0)
        return (int)(left / MILLISECOND) + 1;
    scheduler->paused_until = 0;
    return 0;
}

int scheduler_timeout(struct scheduler *scheduler)
{
    int timeout = time_to_next_slot(scheduler);
    for (size_t i = 0; i < scheduler->service_count; i++) {
        int other = spawner_timeout(&scheduler->services[i].spawner);
        timeout = timeout < 0 || (other >= 0 && other < timeout) ? other : timeout;
    }
    return timeout;
}

/* Reduces to two thirds of what is running, to leave room for the jobs' forks and for delivering output. */
static void reduce_slots(struct scheduler *scheduler)
{
    scheduler->reduced_slots = MAX(1, MIN(current_slots(scheduler), scheduler->running * 2 / 3));
    scheduler->reduced_at = clock_now();
    scheduler_close_standbys(scheduler);
}

void scheduler_start(struct scheduler *scheduler, struct task *task)
{
    /* The last try runs alone, so that no other job can be the cause of its failure. */
    task->order.may_retry = !task->needs_slot || scheduler->running || scheduler->pauses < MAX_PAUSES;
    if (!task->order.may_retry)
        reduce_slots(scheduler);
    task->order.has_busy_neighbours = scheduler->running > 0;
    /* While the host is short of something, no spawner takes more of it. */
    if (current_slots(scheduler) < scheduler->max_slots || scheduler->pauses)
        spawner_close(&task->service->spawner);
    service_start(task->service, &task->worker, &task->order);
    task->is_running = true;
    scheduler->running += task->needs_slot;
}

json_t *scheduler_finish(struct scheduler *scheduler, struct task *task)
{
    json_t *result = service_finish(task->service, &task->worker);
    task->is_running = false;
    scheduler->running -= task->needs_slot;
    if (!task->worker.met_shortage)
        scheduler->pauses = 0;
    if (!task->order.may_retry)
        scheduler->reduced_slots = 0;
    if (!task->worker.met_shortage || !task->order.may_retry)
        return result;
    json_decref(result);
    task->needs_slot = true;
    reduce_slots(scheduler);
    if (!scheduler->running && scheduler->pauses < MAX_PAUSES)
        scheduler->paused_until = clock_now() + (FIRST_PAUSE << scheduler->pauses++);
    return NULL;
}

void scheduler_fill_standbys(struct scheduler *scheduler)
{
    if (scheduler->pauses || (scheduler->reduced_slots && (!slots_regained(scheduler) ||
                                                           current_slots(scheduler) < scheduler->max_slots)))
        return;
    for (size_t i = 0; i < scheduler->service_count; i++)
        service_fill_standbys(&scheduler->services[i], scheduler->max_slots - scheduler->running);
}

void scheduler_close_standbys(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->service_count; i++) {
        pool_close(&scheduler->services[i].pool);
        spawner_close(&scheduler->services[i].spawner);
        if (!scheduler->running)
            template_close(&scheduler->services[i].template);
    }
}
