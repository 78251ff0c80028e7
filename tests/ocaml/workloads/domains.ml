(* Three domains allocate inside effect handlers, while the main one waits. *)

type _ Effect.t += Yield : unit Effect.t

let[@inline never] allocate (kept : int list array) (slot : int) : unit =
  let list = ref [] in
  for index = 1 to 300 do list := index :: !list done;
  kept.(slot land 255) <- !list

let[@inline never] in_fiber (items : int) : unit =
  let kept = Array.make 256 [] in
  for item = 1 to items do
    allocate kept item;
    if item mod 100 = 0 then Effect.perform Yield
  done

let[@inline never] schedule (items : int) : unit =
  let effc (type a) (request : a Effect.t) : ((a, unit) Effect.Deep.continuation -> unit) option =
    match request with Yield -> Some (fun fiber -> Effect.Deep.continue fiber ()) | _ -> None
  in
  Effect.Deep.try_with in_fiber items { effc };
  ignore (Sys.opaque_identity ())

let () =
  Rounds.serve (fun () ->
      let start _ = Domain.spawn (fun () -> schedule (int_of_string Sys.argv.(1))) in
      List.iter Domain.join (List.init 3 start);
      Gc.compact ())
